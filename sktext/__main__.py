from sktext.cli import main

raise SystemExit(main())
