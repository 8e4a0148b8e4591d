from sqi.cli.user.main import main

main()
