"""The one style sheet. Its hues are Okabe and Ito's, and a shape or a word always says what a hue does."""

STYLE = """
:root { color-scheme: light dark; --paper: #fff; --ink: #1b2128; --dim: #57616c; --line: #dde2e7;
  --wash: #f4f6f8; --blue: #0072b2; --orange: #c77f00; --green: #007d5b; --red: #bd4b00; --pink: #b85c92;
  --amber: #8f5c00; --sky: #8fcdf0; }
@media screen and (prefers-color-scheme: dark) {
  :root { --paper: #13171c; --ink: #e6eaee; --dim: #9ba6b2; --line: #303841; --wash: #1c2229;
    --blue: #56b4e9; --orange: #e69f00; --green: #2fc79b; --red: #ff8a50; --pink: #dc93bc;
    --amber: #e69f00; --sky: #245a7a; }
}
* { box-sizing: border-box; }
body { max-width: 66rem; margin: 0 auto; padding: 1.5rem 1rem; background: var(--paper); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; -webkit-text-size-adjust: 100%; }
h1 { margin: 0 0 1rem; font-size: 1.6rem; line-height: 1.25; }
h1 small { display: block; margin-top: .2rem; font-size: 1rem; }
h2 { margin: 2rem 0 .75rem; padding-bottom: .3rem; border-bottom: 1px solid var(--line); font-size: 1.15rem; }
h3, figcaption { margin: .5rem 0 .25rem; font-size: 1rem; font-weight: 600; }
small, .note, footer, summary { color: var(--dim); font-size: .85rem; font-weight: 400; }
p, ul { margin: .5rem 0; }
a { color: var(--blue); }
footer, details { margin-top: 2rem; }
article:not(:first-child) { margin-top: 2rem; }
article + article { padding-top: 2rem; border-top: 3px solid var(--ink); }
pre { padding: .75rem; background: var(--wash); font-size: .8rem; white-space: pre-wrap; }
dl { margin: 1rem 0; }
dd { margin: 0; }
dt { color: var(--dim); }
.facts div { display: grid; grid-template-columns: 6rem 1fr; gap: 0 .5rem; padding: .15rem 0; }
.facts div[class] { margin: .25rem 0 .25rem -.6rem; padding-left: calc(.6rem - 3px); border-left: 3px solid;
  background: var(--wash); }
.facts div[class] dt { color: inherit; font-weight: 600; }
.facts dd { color: var(--ink); }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(9.5rem, 1fr)); gap: .6rem; }
.tiles div { padding: .6rem .8rem; border-radius: 6px; background: var(--wash); }
.tiles dt { font-size: .85rem; }
.tiles dd { line-height: 1.25; }
.tiles b { display: block; font-size: 1.25rem; line-height: 1.3; }
.pair { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(22rem, 100%), 1fr));
  gap: 1rem 2.5rem; }
.pair > * { min-width: 0; }
.scroll { margin: .75rem 0; overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .6rem; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top;
  overflow-wrap: normal; }
th { color: var(--dim); font-weight: 600; }
.figure { text-align: right; }
td.figure { white-space: nowrap; }
.prose { min-width: 16rem; overflow-wrap: anywhere; }
tr[class] { background: var(--wash); }
.blue { color: var(--blue); }
.orange { color: var(--orange); }
.doubt { color: var(--amber); }
.green, .good { color: var(--green); }
.red, .bad { color: var(--red); }
.pink { color: var(--pink); }
.sky { color: var(--sky); }
.ink { color: var(--ink); }
.grey { color: var(--dim); }
figure { margin: 0; }
.chart { display: block; width: 100%; max-width: 32rem; }
svg text { fill: var(--dim); font: 11.5px Arial, Helvetica, sans-serif; }
svg .label { fill: var(--ink); stroke: var(--paper); stroke-width: 3px; stroke-linejoin: round;
  paint-order: stroke; }
.grid { stroke: var(--line); }
.axis, .leader { fill: none; stroke: var(--dim); stroke-width: .7; }
.curve, .rule { fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linejoin: round; }
.rule { stroke-width: 1.2; }
.dashed { stroke-dasharray: 5 3; }
.dotted { stroke-dasharray: 1.5 2.5; }
.dash-dotted { stroke-dasharray: 8 3 1.5 3; }
.mark { fill: currentColor; stroke: currentColor; stroke-width: 1.4; }
.hollow { fill: var(--paper); }
.legend { display: flex; flex-wrap: wrap; gap: .1rem 1rem; margin: .25rem 0; padding: 0; list-style: none;
  font-size: .85rem; }
.legend svg, .parts svg { margin-right: .3rem; vertical-align: -2px; }
.parts { display: grid; grid-template-columns: repeat(auto-fit, minmax(14rem, 1fr)); gap: .4rem 1rem; }
.parts, .links { padding: 0; list-style: none; }
.parts small { display: block; margin-left: 1.2rem; }
.pair + p { margin-top: .75rem; }
.card { padding: .25rem .9rem; border-radius: 6px; background: var(--wash); }
.card dl { margin: .25rem 0; }
.card .facts div { grid-template-columns: 3.5rem 1fr; }
.links { display: flex; flex-wrap: wrap; gap: .25rem 1.5rem; }
.gauge { display: flex; flex-wrap: wrap; justify-content: space-between; margin: .5rem 0; }
.bar { display: block; width: 100%; }
.bar rect { stroke: var(--paper); stroke-width: 2; }
.fill { fill: currentColor; }
.track { fill: var(--line); }
.budget { stroke: var(--ink); stroke-width: 2; }
@media screen and (max-width: 30rem) {
  .facts div { grid-template-columns: 1fr; }
  .facts dt { font-size: .85rem; }
  h2 small { display: block; }
  th, td { padding: .3rem .4rem; }
}
@media screen and (max-width: 46rem) {
  .stacks thead, .stacks td:empty { display: none; }
  .stacks table, .stacks tbody { display: block; }
  .stacks tr { display: flex; flex-wrap: wrap; gap: 0 .9rem; padding: .5rem .3rem;
    border-bottom: 1px solid var(--line); }
  .stacks td { padding: 0; border: 0; }
  .stacks td::before { content: attr(data-heading) " "; color: var(--dim); font-size: .8rem; }
}
@media print {
  body { max-width: none; padding: 0; font-size: 10pt; print-color-adjust: exact; }
  .pair { grid-template-columns: 1fr 1fr; gap: 1rem; }
  .tiles, .parts { grid-template-columns: repeat(auto-fit, minmax(7rem, 1fr)); }
  .scroll { overflow: visible; }
  table { font-size: 8pt; }
  th, td { padding: .2rem .3rem; }
  .prose { min-width: 8rem; }
  figure, tr, .tiles, .pair > div { break-inside: avoid; }
  h2, h3 { break-after: avoid; }
  article + article { break-before: page; border: 0; }
  details { display: none; }
}
"""
