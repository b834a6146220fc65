from movos.commands.cli import main

main()
