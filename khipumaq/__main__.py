from khipumaq.cli.main import main

main()
