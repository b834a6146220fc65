from movos.commands.eval import main

main()
