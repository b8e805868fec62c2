from jaxthread.cli import main

main()
