from histoloop.cli import main

main()
