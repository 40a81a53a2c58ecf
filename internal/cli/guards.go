package cli

import (
	"fmt"
	"os"
	"reflect"
	"slices"

	"github.com/alecthomas/kong"
)

// isGuard reports whether a flag has the tag guard, which says that its default would open a node or empty its cache.
// An empty value of one is refused, since it comes from a template or a variable that was meant to be set.
func isGuard(flag *kong.Flag) bool { return flag.Tag.Has("guard") }

func errEmptyGuard(name string) error {
	return fmt.Errorf("%s is empty, and would be ignored; give it a value, or leave it out", name)
}

// checkGuards looks at the command line and the environment.
func checkGuards(parsed *kong.Context) error {
	for _, flag := range parsed.Flags() {
		if !isGuard(flag) || flag.Target.Kind() != reflect.String || !flag.Target.IsZero() {
			continue
		}
		if slices.ContainsFunc(parsed.Path, func(p *kong.Path) bool { return p.Flag == flag }) {
			return errEmptyGuard("--" + flag.Name)
		}
		for _, name := range flag.Envs {
			if _, set := os.LookupEnv(name); set {
				return errEmptyGuard(name)
			}
		}
	}
	return nil
}
