package payload

import (
	"slices"

	"github.com/tidwall/gjson"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

// maxQueryTokens bounds the parser's work. A longer document counts as a write.
const maxQueryTokens = 20_000

// isGraphQLQuery reports a GraphQL request whose operation is a query. A body
// with any other field may be a record that only has one called "query".
func isGraphQLQuery(body gjson.Result) bool {
	var text, chosen string
	for name, value := range body.All() {
		switch name.Str {
		case "query":
			text = value.Str
		case "operationName":
			chosen = value.Str
		case "variables", "extensions":
		default:
			return false
		}
	}
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: text}, maxQueryTokens)
	if err != nil {
		return false
	}
	mayRun := document.Operations
	if operation := mayRun.ForName(chosen); chosen != "" && operation != nil {
		mayRun = ast.OperationList{operation}
	}
	return len(mayRun) > 0 && !slices.ContainsFunc(mayRun, func(o *ast.OperationDefinition) bool { return o.Operation != ast.Query })
}
