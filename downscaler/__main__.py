from downscaler.cli import main

main()
