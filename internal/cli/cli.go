// Package cli is what the three programs share on the command line: flags that can also come from
// the environment or a file, one-line errors, signals and the version.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/alecthomas/kong"
)

// version is set by the linker in a release.
var version string

// Version returns the release, or else the module version that the Go toolchain recorded.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// Standard holds the flags of every program. A grammar embeds it.
type Standard struct {
	Config  string           `help:"YAML file whose keys are these flags' names. Flags and LAKECACHE_* variables override it." placeholder:"FILE"`
	Version kong.VersionFlag `help:"Print the version." env:"-"`
}

// A UsageError is a mistake in the flags, the environment or the config file.
type UsageError struct{ error }

// Usagef returns a [UsageError].
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

func (e UsageError) Unwrap() error { return e.error }

// errDone means that the arguments asked only for help or the version, which has been printed.
var errDone = errors.New("done")

// Parse fills grammar, a kong struct that embeds [Standard].
func Parse(grammar any, name string, args []string, stdout io.Writer, options ...kong.Option) (*kong.Context, error) {
	var done bool
	file := new(configFile)
	parser, err := kong.New(grammar, append([]kong.Option{
		kong.Name(name),
		kong.Vars{"version": name + " " + Version()},
		kong.DefaultEnvars("LAKECACHE"),
		kong.Resolvers(file),
		kong.Writers(stdout, io.Discard),
		kong.Exit(func(int) { done = true }),
	}, options...)...)
	if err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(args)
	switch {
	case done:
		return nil, errDone
	case file.err != nil:
		return nil, UsageError{file.err}
	case err != nil:
		return nil, Usagef("%w (see %s --help)", err, name)
	}
	if err := checkGuards(parsed); err != nil {
		return nil, UsageError{err}
	}
	return parsed, nil
}

// Main calls run with a context that ends at SIGINT or SIGTERM, and exits: with 2 for a
// [UsageError], with its own status for an error that has one, and with 1 for any other. A second
// signal ends the process at once.
func Main(name string, run func(ctx context.Context, args []string) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	err := run(ctx, os.Args[1:])
	if err == nil || errors.Is(err, errDone) {
		return
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", name, Text(strings.ReplaceAll(err.Error(), "\n", "; ")))
	if errors.As(err, new(UsageError)) {
		os.Exit(2)
	}
	var own interface{ ExitStatus() int }
	if errors.As(err, &own) {
		os.Exit(own.ExitStatus())
	}
	os.Exit(1)
}

// Text makes s safe to print on a terminal, by writing what isn't a visible character as an escape.
func Text(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
