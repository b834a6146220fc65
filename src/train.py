from movos.cli.train import main

main()
