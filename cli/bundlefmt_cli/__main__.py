from bundlefmt_cli.main import main

main()
