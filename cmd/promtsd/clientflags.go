package main

import (
	"errors"

	"github.com/alecthomas/kingpin/v2"

	"github.com/promtsd/promtsd/adapter/client"
)

// connection holds a subcommand's client, which is there once the flags are parsed.
type connection struct{ *client.Client }

// clientFlags gives a subcommand the flags that say how to reach the server.
func clientFlags(command *kingpin.CmdClause) *connection {
	options := client.Options{Flag: "--url", Version: buildVersion()}
	command.Flag("url", "The server. To log in, put USER:PASSWORD@ before the host.").
		Envar("PROMTSD_URL").Default("http://127.0.0.1:4242").StringVar(&options.URL)
	command.Flag("http.config.file", "Passwords, certificates and proxies, in promtool's format.").
		Envar("PROMTSD_HTTP_CONFIG_FILE").PlaceHolder("FILE").StringVar(&options.ConfigFile)
	command.Flag("timeout", "Give up when the server is silent for this long.").Default("5m").DurationVar(&options.Timeout)
	server := &connection{}
	command.Action(func(*kingpin.ParseContext) (err error) {
		if options.Timeout <= 0 {
			return errors.New("--timeout must be above 0")
		}
		server.Client, err = client.New(options)
		return err
	})
	return server
}
