package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxFileBytes bounds the size of a policy file.
const maxFileBytes = 4 << 20

// A lineError is a fault at one line of a policy file.
type lineError struct {
	line int
	text string
}

func (e *lineError) Error() string { return fmt.Sprintf("%d: %s", e.line, e.text) }

func errorAt(line int, format string, args ...any) error {
	return &lineError{line, fmt.Sprintf(format, args...)}
}

// Parse reads a policy file: lakecache's YAML, or Uber's JSON filter. An error starts with the name
// and the line, as in "policy.yaml:7: ". A file of comments alone is the default policy, but an empty
// one is refused, since that is how a file looks while it is being rewritten.
func Parse(name string, data []byte) (*Policy, error) {
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s: the file is over the limit of 4 MiB", name)
	}
	p, err := parse(name, data)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", name, err)
	}
	return p, nil
}

func parse(name string, data []byte) (*Policy, error) {
	root, err := loadDocument(data)
	if err != nil {
		return nil, err
	}
	b := builder{policy: Default(), warmAt: map[string]int{}}
	if b.policy.name = name; root == nil {
		return b.policy, nil
	}
	top, err := readMapping(root, "default", "ttl", "pin_share", "rules", "databases")
	if err != nil {
		return nil, err
	}
	if databases := top["databases"]; databases == nil {
		err = b.readPolicy(top)
	} else if len(top) > 1 {
		err = errorAt(databases.Line, `"databases" makes this a filter file of Uber's, which takes no other key`)
	} else {
		err = b.readUberFilter(databases)
	}
	if err != nil {
		return nil, err
	}
	return b.policy, b.check()
}

// loadDocument returns the file's one YAML document, or nil if it has only comments.
func loadDocument(data []byte) (*yaml.Node, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errorAt(1, `the file is empty: write "default: admit" for a policy with no rules`)
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		var syntax *yaml.LoadError
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case errors.As(err, &syntax):
			return nil, errorAt(faultLine(data, syntax), "not valid YAML: %s%s", syntax.Message, syntaxHint(data, syntax))
		case err != nil:
			return nil, errorAt(1, "not valid YAML: %v", err)
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			return nil, errorAt(doc.Line, "a second YAML document: a policy file has one")
		default:
			root = doc.Content[0]
		}
	}
}

// faultLine returns the line of a syntax error. For a bad character, the library gives only an offset.
func faultLine(data []byte, syntax *yaml.LoadError) int {
	if syntax.Mark.Line > 0 {
		return syntax.Mark.Line
	}
	return 1 + bytes.Count(data[:min(max(syntax.Mark.Index, 0), len(data))], []byte("\n"))
}

// syntaxHint names the likely cause of a syntax error.
func syntaxHint(data []byte, syntax *yaml.LoadError) string {
	lines := bytes.Split(data, []byte("\n"))
	if at := syntax.Mark.Line - 1; at >= 0 && at < len(lines) {
		switch line := string(lines[at]); {
		case strings.HasPrefix(line, "```"):
			return "; remove the Markdown fence"
		case bytes.Contains(data, []byte(":\u00a0")):
			return "; a colon is followed by a no-break space, where a plain one must be"
		case strings.Contains(line, ": *"), strings.Contains(line, "[*"), strings.Contains(line, ", *"):
			return "; put a scope that starts with * in quotes"
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t") && !bytes.Contains(data, []byte("{")):
			return "; indent with spaces, not tabs"
		}
	}
	if from := syntax.ContextMark.Line; from > 0 && from != syntax.Mark.Line {
		return fmt.Sprintf(" (%s from line %d)", syntax.ContextMsg, from)
	}
	return ""
}

// readMapping returns n's values by their known keys. A key's letter case, dashes and underscores
// don't count.
func readMapping(n *yaml.Node, known ...string) (map[string]*yaml.Node, error) {
	if n.Kind != yaml.MappingNode {
		return nil, errorAt(n.Line, `expected "key: value" pairs (known keys: %s)`, strings.Join(known, ", "))
	}
	values := make(map[string]*yaml.Node)
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(bareKey(k), bareKey(key.Value)) })
		if i < 0 {
			return nil, errorAt(key.Line, "unknown key %.80q (known: %s)", key.Value, strings.Join(known, ", "))
		}
		if first := values[known[i]]; first != nil {
			return nil, errorAt(key.Line, "%q is given twice, here and at line %d", known[i], first.Line)
		}
		values[known[i]] = followAlias(pair[1])
	}
	return values, nil
}

func bareKey(key string) string {
	return strings.ReplaceAll(strings.ReplaceAll(key, "_", ""), "-", "")
}

// eachItem calls read with each item of a list, which may be absent.
func (b *builder) eachItem(list *yaml.Node, key string, read func(*yaml.Node) error) error {
	if isNull(list) {
		return nil
	}
	if list.Kind != yaml.SequenceNode {
		return errorAt(list.Line, `%q takes a list, whose items each start with "- "`, key)
	}
	for _, item := range list.Content {
		// Aliases let a short file repeat a long list.
		if b.items++; b.items > maxRules {
			return errorAt(item.Line, "over the limit of %d rules", maxRules)
		}
		if err := read(followAlias(item)); err != nil {
			return err
		}
	}
	return nil
}

// readText returns the value of a key that the mapping must have.
func readText(mapping *yaml.Node, values map[string]*yaml.Node, key string) (string, error) {
	n := values[key]
	if n == nil {
		return "", errorAt(mapping.Line, "%q is missing", key)
	}
	return scalar(n, key)
}

func readSetting(n *yaml.Node, key string, parse func(string) (int64, error)) (setting, error) {
	text, err := scalar(n, key)
	if err != nil {
		return setting{}, err
	}
	value, err := parse(text)
	if err != nil {
		return setting{}, errorAt(n.Line, "%s: %v", key, err)
	}
	return setting{value, n.Line}, nil
}

func scalar(n *yaml.Node, key string) (string, error) {
	if n.Kind != yaml.ScalarNode || n.Value == "" {
		return "", errorAt(n.Line, "%q takes one value", key)
	}
	return strings.TrimSpace(n.Value), nil
}

func followAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode && n.Alias != nil {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null"
}
