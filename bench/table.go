package main

import (
	"fmt"
	"strings"
	"text/tabwriter"
)

func (r result) timeText() string {
	if r.cutOff {
		return fmt.Sprintf(">%d", patience)
	}
	return fmt.Sprintf("%.2f", r.time)
}

// refusalsText keeps a decimal where rounding could pass a few refusals off as none.
func (r result) refusalsText() string {
	if r.refusals > 0 && r.refusals < 10 {
		return fmt.Sprintf("%.1f", max(r.refusals, 0.1))
	}
	return fmt.Sprintf("%.0f", r.refusals)
}

func (r result) cell() string {
	text := r.timeText() + " / " + r.refusalsText()
	if r.lost > 0 {
		text += fmt.Sprintf(", %d lost", r.lost)
	}
	return text
}

// textTable has a line for each batch.
func textTable(results [][]result) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "case\tcontestant\ttime/ideal\trefusals/100\tlost")
	for _, row := range results {
		for _, r := range row {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\n", r.benchCase, r.contestant, r.timeText(), r.refusalsText(), r.lost)
		}
	}
	table.Flush()
	return text.String()
}

// markdownTable has a line for each case.
func markdownTable(results [][]result) string {
	var text strings.Builder
	text.WriteString("Cells are time as a multiple of the ideal / refusals per 100 items, and any items lost.\n\n| Case |")
	for _, r := range results[0] {
		fmt.Fprintf(&text, " %s |", r.contestant)
	}
	fmt.Fprintf(&text, "\n|---|%s\n", strings.Repeat("---|", len(results[0])))
	for _, row := range results {
		fmt.Fprintf(&text, "| `%s` |", row[0].benchCase)
		for _, r := range row {
			fmt.Fprintf(&text, " %s |", r.cell())
		}
		text.WriteString("\n")
	}
	return text.String()
}
