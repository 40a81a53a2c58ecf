package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"go.yaml.in/yaml/v4"
)

// maxFileBytes bounds every file of settings.
const maxFileBytes = 4 << 20

// ReadFile reads a file of settings, unless it is over maxFileBytes.
func ReadFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of 4 MiB", name)
	}
	return data, err
}

// configFile resolves flags from the file that --config names.
type configFile struct {
	values map[string]any // by flag name; nil until the file is read
	err    error          // kept apart, since kong would blame whichever flag it asked for first
}

func (*configFile) Validate(*kong.Application) error { return nil }

func (c *configFile) Resolve(ctx *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	if c.values == nil {
		c.values = map[string]any{}
		c.err = c.load(ctx)
	}
	if slices.ContainsFunc(flag.Envs, func(name string) bool { return os.Getenv(name) != "" }) {
		return nil, nil
	}
	return c.values[flag.Name], nil
}

func (c *configFile) load(ctx *kong.Context) error {
	var name string
	flags := map[string]*kong.Flag{}
	_ = kong.Visit(ctx.Model, func(v kong.Visitable, next kong.Next) error {
		if flag, ok := v.(*kong.Flag); ok && flag.Name == "config" {
			name, _ = ctx.FlagValue(flag).(string)
		} else if ok && len(flag.Envs) > 0 {
			flags[flag.Name] = flag
		}
		return next(nil)
	})
	if name == "" {
		return nil
	}
	data, err := ReadFile(name)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	root, err := onlyDocument(name, data)
	if root == nil {
		return err
	}
	if root.Kind != yaml.MappingNode {
		return fmt.Errorf("%s:%d: expected lines of \"key: value\", where a key is a flag's name", name, root.Line)
	}
	for pair := range slices.Chunk(root.Content, 2) {
		if err := c.set(flags, pair[0].Value, pair[1]); err != nil {
			return fmt.Errorf("%s:%d: %w", name, pair[0].Line, err)
		}
	}
	return nil
}

// onlyDocument returns the root of the one YAML document in a file that isn't empty, or nil.
func onlyDocument(name string, data []byte) (root *yaml.Node, err error) {
	var documents []yaml.Node
	if err := yaml.Load(data, &documents, yaml.WithAllDocuments()); err != nil {
		if syntax, ok := errors.AsType[*yaml.LoadError](err); ok && syntax.Mark.Line > 0 {
			return nil, fmt.Errorf("%s:%d: not valid YAML: %s", name, syntax.Mark.Line, syntax.Message)
		}
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for _, document := range documents {
		switch {
		case len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, fmt.Errorf(`%s:%d: this follows a "---" line, which starts a second document; remove that line`, name, document.Content[0].Line)
		default:
			root = document.Content[0]
		}
	}
	return root, nil
}

// set takes one key, as page-size, page_size or pageSize.
func (c *configFile) set(flags map[string]*kong.Flag, key string, node *yaml.Node) error {
	bare := strings.NewReplacer("-", "", "_", "").Replace
	known := slices.Sorted(maps.Keys(flags))
	i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(bare(name), bare(key)) })
	if i < 0 {
		return fmt.Errorf("unknown key %q (known: %s)", key, strings.Join(known, ", "))
	}
	flag := flags[known[i]]
	if _, twice := c.values[flag.Name]; twice {
		return fmt.Errorf("%s is given twice; a repeatable flag takes a list", key)
	}
	value, err := flagValue(flag, node)
	if text, ok := value.(string); ok {
		err = checkNumber(flag, text)
	}
	if err == nil && isGuard(flag) && (value == nil || value == "") {
		return errEmptyGuard(key)
	}
	if err == nil && value != nil {
		// Try it now, while the line is known.
		target := reflect.New(flag.Target.Type()).Elem()
		if target.Kind() == reflect.Pointer {
			target.Set(reflect.New(target.Type().Elem()))
		}
		err = flag.Mapper.Decode(&kong.DecodeContext{Value: flag.Value, Scan: kong.Scan().PushTyped(value, kong.FlagValueToken)}, target)
	}
	if text, ok := value.(string); err == nil && ok && flag.Enum != "" && !flag.EnumMap()[text] {
		err = fmt.Errorf("%q is not one of %s", text, flag.Enum)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	c.values[flag.Name] = value
	return nil
}

// flagValue returns a value as the command line would give it.
func flagValue(flag *kong.Flag, node *yaml.Node) (any, error) {
	switch {
	case node.Tag == "!!null":
		return nil, nil
	case node.Kind == yaml.ScalarNode && flag.EnumMap()[strings.ToLower(node.Value)]:
		return strings.ToLower(node.Value), nil
	case node.Kind == yaml.ScalarNode:
		return node.Value, nil
	case !flag.IsSlice():
		return nil, fmt.Errorf("expected one value, as for --%s", flag.Name)
	}
	var items []string
	if err := node.Decode(&items); err != nil {
		return nil, fmt.Errorf("expected a list of values, each as for --%s=%s", flag.Name, flag.FormatPlaceHolder())
	}
	if len(items) == 0 {
		return nil, nil
	}
	return kong.JoinEscaped(items, flag.Tag.Sep), nil
}
