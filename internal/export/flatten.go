package export

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/xuri/excelize/v2"
)

const (
	maxColumns = excelize.MaxColumns
	// maxDepth is how far objects are taken apart. Each level reads what is inside it again.
	maxDepth = 16
)

// A flattener gives each of the records' fields a column, with a dotted name if it is nested. A list stays one cell.
type flattener struct {
	root  node
	nodes int
	width int
}

// A node is a field that some record has.
type node struct {
	names    []string // of its members, as first seen
	members  map[string]*node
	hasValue bool // it has been something other than null or an object
	column   int
}

// isColumn is false for a field that is only ever an object or, in its place, null.
func (n *node) isColumn() bool { return n.hasValue || len(n.names) == 0 }

// learn adds a record's fields, and reports whether there is room for them.
func (f *flattener) learn(record gjson.Result) bool {
	f.walk(&f.root, record, 0, func(n *node, value gjson.Result) { n.hasValue = n.hasValue || value.Type != gjson.Null })
	return f.nodes <= maxColumns
}

// walk visits the values in a record that are not taken apart.
func (f *flattener) walk(n *node, value gjson.Result, depth int, visit func(*node, gjson.Result)) {
	if !value.IsObject() || depth == maxDepth {
		visit(n, value)
		return
	}
	for key, member := range value.All() {
		if n.members[key.Str] == nil {
			if n.members == nil {
				n.members = map[string]*node{}
			}
			name := strings.Clone(key.Str) // or it would keep its whole page in memory
			n.names, n.members[name] = append(n.names, name), &node{}
			f.nodes++
		}
		f.walk(n.members[key.Str], member, depth+1, visit)
	}
}

// settle returns the columns' names. Those of one object stand together.
func (f *flattener) settle() (names []string) {
	var number func(n *node, name, prefix string)
	number = func(n *node, name, prefix string) {
		if n.isColumn() {
			n.column, names = len(names), append(names, name)
		}
		for _, member := range n.names {
			number(n.members[member], prefix+member, prefix+member+".")
		}
	}
	number(&f.root, "value", "")
	f.width = len(names)
	return names
}

func (f *flattener) appendCells(cells []gjson.Result, record gjson.Result) []gjson.Result {
	start := len(cells)
	cells = slices.Grow(cells, f.width)[:start+f.width]
	clear(cells[start:])
	f.walk(&f.root, record, 0, func(n *node, value gjson.Result) {
		if n.isColumn() {
			cells[start+n.column] = value
		}
	})
	return cells
}
