"""Seconds and peak memory of the commands that ask questions, on a model of 10M words.

    python benchmarks/scale_questions.py [--words N]

The generated corpus gets a feature, `side`, that is left where topic 0 wrote the first word.
"""

import json
import tempfile

import pyarrow.compute as pc
import pyarrow.parquet as pq
from scale_corpus import TOPICS, corpus, mist, parser

if __name__ == "__main__":
    args = parser(__doc__, 10_000_000).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for file in sorted(corpus(args.folder, args.words).iterdir()):
            rows = pq.read_table(file)
            left = pc.starts_with(pc.list_element(rows["text"], 0), "0_")
            rows = rows.append_column("side", pc.if_else(left, "left", "right"))
            pq.write_table(rows, one := f"{folder}/{file.name}")
        run = f"{folder}/run"
        settings = f"model.topics={TOPICS} data.min_df=1 data.wording=side train.epochs=1"
        commands = [
            f"train {folder}/*.parquet --out {run} {settings} tracking.enabled=false",
            f"topics {run} --where side=left",
            f"trends {run} --per side",
            f"contrast {run} side left right",
            f"search {run} 0_5",
            f"documents {run} {one} --topic 0",
            f"edit {run} --merge 0,1 --out {folder}/edited tracking.uri=sqlite:///{folder}/mlflow.db",
            f"topics {folder}/edited",
        ]
        for command in commands:
            figures = mist(*command.split())[1]
            print(json.dumps({"command": command.replace(f"{folder}/", "")} | figures), flush=True)
