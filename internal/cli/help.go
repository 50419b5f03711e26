package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A flagGroup is the flags that do one job, in the order of the help. A command need not have them all.
type flagGroup struct{ title, names string }

var (
	paceGroup       = flagGroup{"Pace and waits:", "rate concurrency workers scope max-wait deadline retry retry-delay repeatable"}
	connectionGroup = flagGroup{"Connections:", "timeout connect-timeout max-time proxy cacert cert key insecure cache cache-size"}
	printingGroup   = flagGroup{"What is printed:", "json quiet verbose help"}
	resumingGroup   = flagGroup{"Trying, resuming and repeating:", "dry-run limit again retry-failed keep-going same-rows new-rows"}

	batchGroups = []flagGroup{
		{"Settling by hand:", "done resend failed all"},
		{"Reading the input:", "input encoding sheet shard"},
		{"Making the requests:", "base-url header url method json-body form multipart id"},
		{"Keeping the replies:", "output save max-body no-redact"},
		resumingGroup,
		{"Pages and polling:", "paginate next while records since poll until"},
		{"Checking uncertain writes:", "check check-field check-after trust-check"},
		paceGroup, connectionGroup, printingGroup,
	}
)

// flagGroups has the commands with too many flags for one list.
var flagGroups = map[string][]flagGroup{
	"heed run":    batchGroups,
	"heed settle": batchGroups,
	"heed fetch": {
		{"Making the request:", "url request header user cookie user-agent get head location max-redirs"},
		{"Sending a body:", "json data data-binary data-raw data-urlencode form form-string upload-file"},
		{"Keeping the reply:", "output include dump-header compressed fail fail-with-body"},
		paceGroup, connectionGroup,
		{printingGroup.title, "write-out silent show-error quiet verbose help"},
	},
	"heed proxy": {
		{"Taking requests:", "listen upstream token-file queue stall drain"},
		paceGroup, connectionGroup, printingGroup,
	},
	"heed import anqicms": {
		{"The site:", "url token-file site-id settle-after"},
		{"Reading the input:", "encoding sheet map post-type content-format date-order timezone"},
		{"The documents:", "category create-categories draft set overwrite output"},
		resumingGroup, paceGroup, connectionGroup, printingGroup,
	},
	"heed push": {
		{"The site:", "site token-file key-location endpoint"},
		{"Reading the input:", "encoding sheet exclude"},
		{"The queue:", "dry-run mark-submitted rejected resubmit"},
		paceGroup, connectionGroup, printingGroup,
	},
}

// groupFlags makes the help of root's commands list their flags by job.
func groupFlags(root *cobra.Command) {
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(),
		"Flags:\n{{.LocalFlags.FlagUsages | trimTrailingWhitespaces}}", "{{flagsByJob . | trimTrailingWhitespaces}}", 1))
}

func init() { cobra.AddTemplateFunc("flagsByJob", flagsByJob) }

func flagsByJob(cmd *cobra.Command) string {
	groups := flagGroups[cmd.CommandPath()]
	if groups == nil {
		return "Flags:\n" + cmd.LocalFlags().FlagUsages()
	}
	var text strings.Builder
	for _, group := range groups {
		set := pflag.NewFlagSet("", pflag.ContinueOnError)
		set.SortFlags = false
		for name := range strings.FieldsSeq(group.names) {
			if flag := cmd.Flags().Lookup(name); flag != nil {
				set.AddFlag(flag)
			}
		}
		if set.HasAvailableFlags() {
			fmt.Fprintf(&text, "%s\n%s\n", group.title, set.FlagUsages())
		}
	}
	return text.String()
}
