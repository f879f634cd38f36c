from vav_eval.cli import main

main()
