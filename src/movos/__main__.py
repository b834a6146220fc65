from movos.cli.main import main

main()
