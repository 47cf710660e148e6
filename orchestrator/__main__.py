from grovetune.cli import main

raise SystemExit(main())
