package cli

import (
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/lakecache/lakecache/internal/doubt"
	"github.com/lakecache/lakecache/lake"
)

// checkNumber refuses a number in a config file that may not mean what it would be read as.
func checkNumber(flag *kong.Flag, text string) error {
	target := flag.Target.Type()
	if target.Kind() == reflect.Pointer {
		target = target.Elem()
	}
	var why string
	switch text = strings.TrimSpace(text); {
	case flag.Tag.Has("rate"):
		why = doubt.Rate(text)
	case target == reflect.TypeFor[lake.Size]():
		why = doubt.Size(text)
	case target.Kind() == reflect.TypeFor[time.Duration]().Kind():
		why = doubt.Duration(text) + doubt.Number(text)
	case reflect.Zero(target).CanInt(), reflect.Zero(target).CanUint(), reflect.Zero(target).CanFloat(), flag.Tag.Has("number"):
		why = doubt.Number(text)
	}
	if why != "" {
		return errors.New(why)
	}
	return nil
}
