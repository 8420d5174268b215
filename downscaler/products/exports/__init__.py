"""Published results in the forms that hydrology models and spreadsheets read."""

from downscaler.products.exports.monthly import Units, write_change_factors, write_members, write_series

__all__ = ["Units", "write_change_factors", "write_members", "write_series"]
