import os
import sys
import time
from pathlib import Path

x = float(sys.argv[1].partition("=")[2])
checkpoint = Path(os.environ.get("GROVETUNE_TRIAL_DIR", "."), f"epoch-{x}")
done = int(checkpoint.read_text()) if checkpoint.exists() else 0
Path(f"resumed-{x}").write_text(str(done))
if x == 0.75:
    sys.exit("a bad config")
for epoch in range(done + 1, 5):
    print(f"epoch={epoch} loss={x + 1 / epoch}", flush=True)
    checkpoint.write_text(str(epoch))
    while x == 0.25 and epoch == 2 and not Path("release").exists():
        time.sleep(0.1)
