from sqi.cli.server.main import main

main()
