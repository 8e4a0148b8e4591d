from sqi.cli.worker.main import main

main()
