package cli

import "github.com/spf13/cobra"

// workCommands send requests, or decide about them.
var workCommands = []func(*app) *cobra.Command{
	(*app).demoCommand,
	(*app).runCommand,
	(*app).importCommand,
	(*app).settleCommand,
	(*app).exportCommand,
	(*app).pushCommand,
	(*app).fetchCommand,
	(*app).proxyCommand,
	(*app).waitCommand,
	(*app).explainCommand,
}

// watchCommands show and steer what the others are doing.
var watchCommands = []func(*app) *cobra.Command{
	(*app).statusCommand,
	(*app).logCommand,
	(*app).reportCommand,
	(*app).pauseCommand,
	(*app).resumeCommand,
	(*app).forgetCommand,
}
