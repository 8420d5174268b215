"""Days of members whose months are in no store, and are drawn as they are needed."""

from dataclasses import dataclass

from numpy.typing import NDArray

from downscaler.core.randomness import Key
from downscaler.model.daily.generator import DayModel
from downscaler.model.daily.members import DailyMember, DayMaker
from downscaler.model.daily.months import MonthlyWeather
from downscaler.model.daily.storms import RunChange
from downscaler.model.members import Sampler
from downscaler.model.temperature.members import TemperatureSampler
from downscaler.model.trained import Model


def drawn_member(maker: DayMaker, pr: Sampler, temperature: TemperatureSampler | None, key: Key) -> DailyMember:
    def read(rows: slice) -> MonthlyWeather:
        months, values = pr.months[rows], pr.draw(key, rows)
        return MonthlyWeather(months, values, *(temperature.draw(key, months, values) if temperature else ()))

    return DailyMember(maker, pr.months, read, key)


@dataclass(frozen=True)
class PresentMembers:
    """Weather of the reference period's climate that never happened. Each member has its own."""

    model: Model
    days: DayModel
    years: int  # of a member, from the first of the reference period
    key: Key

    @property
    def months(self) -> NDArray:
        return self.model.months_of((self.model.reference[0], self.model.reference[0] + self.years - 1))

    def __call__(self, number: int) -> DailyMember:
        key = (*self.key, number)
        temperature = TemperatureSampler(self.model, self.months) if self.days.temperature else None
        maker = DayMaker(self.days, RunChange())
        return drawn_member(maker, Sampler.present_day(self.model, self.years, *key), temperature, key)
