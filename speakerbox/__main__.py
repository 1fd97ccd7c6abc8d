from speakerbox.cli import main

main()
