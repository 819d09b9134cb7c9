from nextpage.cli import main

main()
