#!/usr/bin/env node
// An Ink program: numbered lines that scroll away, above a frame that is redrawn in place.
// Its argument is the number of lines. After the last one it stays, and redraws only on a resize.

import { Box, Static, Text, render } from "ink";
import { createElement as h, useEffect, useState } from "react";

const LINES = Number(process.argv[2]);
const FRAMES_PER_LINE = 3;
const SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";

function line(n) {
  const text = n % 5 === 0 ? "is wider than the terminal ".repeat(8) : "is short";
  const marker = h(Text, { color: "green" }, `mark-${String(n).padStart(3, "0")}`);
  return h(Text, { key: n }, marker, ` ${text}`);
}

function List() {
  const [frame, setFrame] = useState(0);
  const count = Math.floor(frame / FRAMES_PER_LINE);
  const isDone = count === LINES;
  useEffect(() => {
    // The last timer only keeps Node running.
    const timer = setTimeout(() => isDone || setFrame(frame + 1), isDone ? 3_600_000 : 10);
    return () => clearTimeout(timer);
  }, [frame]);
  const status = isDone ? "all done" : `${SPINNER[frame % SPINNER.length]} spinning`;
  return h(
    Box,
    { flexDirection: "column" },
    h(Static, { items: Array.from({ length: count }, (_, index) => index + 1) }, line),
    h(
      Box,
      { flexDirection: "column", borderStyle: "round" },
      h(Text, { color: "cyan" }, status),
      h(Text, null, `${count} of ${LINES} lines`),
    ),
  );
}

render(h(List), { maxFps: 100 });
