from loopsim.cli import main

main()
