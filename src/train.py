from movos.commands.train import main

main()
