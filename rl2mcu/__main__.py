from rl2mcu.cli.app import main

main()
