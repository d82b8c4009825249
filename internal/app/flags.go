package app

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// helpWidth is the column at which the help's lines of flags are wrapped.
const helpWidth = 100

// Command is a program, or one of its subcommands, with its flags.
type Command struct {
	*pflag.FlagSet
	help        string
	subcommands []*Command
}

// NewCommand returns a command that has no flags yet.
func NewCommand(name, help string) *Command {
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	return &Command{FlagSet: flags, help: help}
}

// Subcommand adds a subcommand, which also takes the program's flags. The first one is the default.
func (c *Command) Subcommand(name, help string) *Command {
	c.subcommands = append(c.subcommands, NewCommand(name, help))
	return c.subcommands[len(c.subcommands)-1]
}

// Switch adds a flag that needs no value. Unlike pflag's Bool, it also takes yes and no.
func (c *Command) Switch(on *bool, name, help string) {
	c.BoolFunc(name, help, func(text string) (err error) {
		switch text = strings.ToLower(text); text {
		case "yes", "no":
			*on = text == "yes"
		default:
			*on, err = strconv.ParseBool(text)
		}
		return err
	})
}

// ParseArgs reads the command line, and returns the name of the subcommand if the
// program has any. It exits after --help, --version or a wrong flag.
func (c *Command) ParseArgs() string {
	var help, version bool
	c.Switch(&version, "version", "Print the version and exit.")
	c.BoolFuncP("help", "h", "Show this help and exit.", func(string) error { help = true; return nil })
	named, err := c.parse(os.Args[1:])
	switch {
	case err != nil:
		fmt.Fprintf(os.Stderr, "%s: %v\nRun %s --help for the flags.\n", c.Name(), err, c.Name())
		os.Exit(exitWrong)
	case help:
		fmt.Print(c.helpText(named))
		os.Exit(0)
	case version:
		fmt.Printf("tallymeter %s %s (storage format %d)\n", c.Name(), buildVersion(), format.Version)
		os.Exit(0)
	case named != nil:
		return named.Name()
	case len(c.subcommands) > 0:
		return c.subcommands[0].Name()
	}
	return ""
}

// parse returns the subcommand that the arguments name, or nil. Flags may stand on either side of it.
func (c *Command) parse(args []string) (named *Command, err error) {
	all := NewCommand(c.Name(), "")
	all.AddFlagSet(c.FlagSet)
	for _, sub := range c.subcommands {
		all.AddFlagSet(sub.FlagSet)
	}
	if err := all.Parse(args); err != nil {
		return nil, err
	}
	words := all.Args()
	chosen := max(0, slices.IndexFunc(c.subcommands, func(sub *Command) bool { return sub.Name() == all.Arg(0) }))
	if len(c.subcommands) > 0 && c.subcommands[chosen].Name() == all.Arg(0) {
		named, words = c.subcommands[chosen], words[1:]
	}
	if len(words) > 0 {
		return nil, fmt.Errorf("unexpected argument %s", words[0])
	}
	for i, sub := range c.subcommands {
		sub.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed && i != chosen {
				err = errors.Join(err, fmt.Errorf("--%s belongs to the command %s, not to %s", flag.Name, sub.Name(), c.subcommands[chosen].Name()))
			}
		})
	}
	return named, err
}

func (c *Command) helpText(sub *Command) string {
	const form = "Usage: %s [flags]\n\n%s\n\nFlags:\n%s"
	if sub != nil {
		flags := NewCommand("", "")
		flags.AddFlagSet(sub.FlagSet)
		flags.AddFlagSet(c.FlagSet)
		return fmt.Sprintf(form, c.Name()+" "+sub.Name(), sub.help, flags.FlagUsagesWrapped(helpWidth))
	}
	if len(c.subcommands) == 0 {
		return fmt.Sprintf(form, c.Name(), c.help, c.FlagUsagesWrapped(helpWidth))
	}
	text := fmt.Sprintf(form, c.Name()+" <command>", c.help, c.FlagUsagesWrapped(helpWidth)) + "\nCommands:\n"
	for _, sub := range c.subcommands {
		text += fmt.Sprintf("  %-9s %s\n", sub.Name(), strings.ReplaceAll(sub.help, "\n", "\n"+strings.Repeat(" ", 12)))
	}
	return text + fmt.Sprintf("\nRun \"%s <command> --help\" for the flags of a command.\n", c.Name())
}
