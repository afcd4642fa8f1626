"""The child process that runs Graphviz: a request on each line in, a reply on each line out."""

import base64
import json
import signal
import sys

import pygraphviz


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what an interrupt ends.
    for line in sys.stdin.buffer:
        source, file_format = json.loads(line)
        graph = pygraphviz.AGraph(string=source)
        output = graph.draw(format=file_format, prog="dot")
        graph.close()
        sys.stdout.buffer.write(base64.b64encode(output) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
