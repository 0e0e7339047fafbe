from calibrated_sizing.cli import main

main()
