from advkey.cli import main

main()
