from LungCADLib.cli.main import main

main()
