from movos.cli.eval import main

main()
