#!/bin/sh
# Draws the example's timeline. It needs jq and gnuplot.
#
#   go run ./examples/timeline | examples/timeline/plot.sh > docs/permit-transfer.png
#   go run ./examples/timeline -priorities | examples/timeline/plot.sh -priorities > docs/priorities.png
set -eu
trace=$(cat)
query() { printf '%s' "$trace" | jq -r ".traceEvents | $1"; }

# Pairs each end with the latest beginning on its thread: "worker from to name", outermost first.
slices=$(query '[group_by(.tid)[] | foreach (.[] | select(.ph == "B" or .ph == "E")) as $e ({open: []};
	if $e.ph == "B" then {open: ([$e] + .open)} else {open: .open[1:], ended: .open[0]} end;
	.ended // empty | [.tid, .ts / 1000, $e.ts / 1000, .name])] | sort_by(.[1])[] | @tsv')
transfers=$(query 'map(select(.bind_id)) | group_by(.bind_id)[] | [.[0].ts / 1000, .[0].tid, .[-1].tid] | @tsv')

names="task blocked returning"
titles='"running, with the permit" "blocking section" "waiting for the permit"'
colors="#0072b2 #d0d0d0 #e69f00"
if [ "${1-}" = -priorities ]; then
	# A trace does not name tasks. The loop is the first, and it keeps its thread.
	slices=$(printf '%s\n' "$slices" | awk 'NR == 1 { loop = $1 }
		{ print ($1 == loop ? 1 : 2), $2, $3, ($4 != "task" ? "suspended" : $1 == loop ? "batch" : "urgent") }')
	names="batch suspended urgent"
	titles='"batch loop" "suspended between chunks" "urgent task"'
	colors="#0072b2 #d0d0d0 #d55e00"
	transfers="NaN NaN NaN"
	rows='set ytics ("priority 0" 1, "priority 1" 2)'
fi

gnuplot <<PLOT
\$slices << END
$slices
END
\$transfers << END
$transfers
END
set terminal pngcairo size 1100,300 font "sans-serif,13"
set border 1
set key above horizontal Left reverse samplen 2
set xlabel "milliseconds"
set xtics nomirror
set xrange [0:*]
set ytics 1 scale 0 nomirror format "worker %.0f"
${rows-}
set yrange [2.5:0.5]
set style fill solid noborder
names = "$names"
titles = '$titles'
colors = "$colors"
plot for [i=1:3] \$slices using 2:(strcol(4) eq word(names, i) ? \$1 : NaN):2:3:(\$1 - 0.2):(\$1 + 0.2) \\
		with boxxyerror linecolor rgb word(colors, i) title word(titles, i), \\
	\$transfers using 1:(\$2 + 0.2 * sgn(\$3 - \$2)):(0):(\$3 - \$2 - 0.4 * sgn(\$3 - \$2)) \\
		with vectors filled linewidth 2 linecolor "black" notitle, \\
	\$transfers using 1:((\$2 + \$3) / 2.):("transfer") with labels left offset 1,0 notitle
PLOT
