package auth

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lakecache/lakecache/lake"
)

const maxKeysBytes = 4 << 20

// Keys is the content of a keys file.
type Keys struct {
	byID    map[string]*key
	byToken map[digest]*Caller // nil for a bare secret that several keys share
}

type key struct {
	Caller
	// warmsAll stands for "warm: true" until the key's read prefixes are known.
	warmsAll bool
	secret   string
	signers  signerCache
}

// A digest stands in for a token in look-ups, so that their timing says nothing about the token.
type digest = [sha256.Size]byte

func digestOf(token string) digest { return sha256.Sum256([]byte(token)) }

// Len returns the number of keys.
func (k *Keys) Len() int { return len(k.byID) }

// ParseKeys reads a keys file, whose name goes into errors:
//
//	keys:
//	  - id: etl
//	    secret: ...
//	    read: ["*"]
//	    write: [lake/staging]
//	    warm: true
//	    set_scope: true
//
// "keys: []" is valid and refuses every client. An empty file is not, as it may be half written.
func ParseKeys(name string, data []byte) (*Keys, error) {
	if len(data) > maxKeysBytes {
		return nil, fmt.Errorf("%s: %d bytes is over the limit of 4 MiB", name, len(data))
	}
	// The library's messages quote the text at fault, which may be a secret. So it only builds the
	// tree, and the messages are ours.
	var documents []yaml.Node
	if err := yaml.Load(data, &documents, yaml.WithAllDocuments()); err != nil {
		line := 1
		if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
			line = max(line, syntax.Mark.Line)
		}
		return nil, fmt.Errorf(`%s:%d: not valid YAML: indent with spaces, and put quotes around "*" and around secrets with punctuation`, name, line)
	}
	keys := &Keys{byID: map[string]*key{}, byToken: map[digest]*Caller{}}
	var entries []*yaml.Node
	listed := false
	for _, document := range documents {
		for _, root := range document.Content {
			err := eachField(root, func(field string, value *yaml.Node) error {
				if field != "keys" || value.Kind != yaml.SequenceNode {
					return at(value, `expected only "keys:", with a list under it`)
				}
				entries, listed = append(entries, value.Content...), true
				return nil
			})
			if err != nil {
				return nil, fmt.Errorf("%s:%w", name, err)
			}
		}
	}
	if !listed {
		return nil, fmt.Errorf(`%s: no "keys:" list; to refuse every client, write "keys: []"`, name)
	}
	for _, entry := range entries {
		if err := keys.add(entry); err != nil {
			return nil, fmt.Errorf("%s:%w", name, err)
		}
	}
	return keys, nil
}

// An ID can't hold the separators of a SigV4 credential or of a bearer token.
var keyID = regexp.MustCompile(`^[A-Za-z0-9._@+-]{1,128}$`)

func (k *Keys) add(entry *yaml.Node) error {
	added := new(key)
	if err := eachField(entry, added.set); err != nil {
		return err
	}
	switch {
	case !keyID.MatchString(added.Name):
		return at(entry, "a key needs an id of up to 128 letters, digits and . _ @ + -")
	case added.Name == clusterName:
		return at(entry, "the id %q is kept for holders of the cluster secret", clusterName)
	case k.byID[added.Name] != nil:
		return at(entry, "key %s is given twice", added.Name)
	case added.secret == "":
		return at(entry, "key %s has no secret", added.Name)
	case slices.ContainsFunc(added.prefixes[Warm], func(p lake.Path) bool { return !added.May(Read, p) }):
		return at(entry, "key %s may warm only what it may read; warm: true stands for all of that", added.Name)
	case added.warmsAll:
		added.prefixes[Warm] = added.prefixes[Read]
	}
	k.byID[added.Name] = added
	for _, token := range []digest{digestOf(added.Name + ":" + added.secret), digestOf(added.secret)} {
		if _, shared := k.byToken[token]; shared {
			k.byToken[token] = nil
		} else {
			k.byToken[token] = &added.Caller
		}
	}
	return nil
}

func (k *key) set(field string, value *yaml.Node) (err error) {
	switch field {
	case "id":
		k.Name, err = text(value)
	case "secret":
		k.secret, err = text(value)
	case "read":
		k.prefixes[Read], err = parsePrefixes(value)
	case "write":
		k.prefixes[Write], err = parsePrefixes(value)
	case "warm":
		if value.Decode(&k.warmsAll) != nil {
			k.prefixes[Warm], err = parsePrefixes(value)
		}
	case "set_scope", "setscope":
		if value.Decode(&k.MaySetScope) != nil {
			err = at(value, "set_scope is true or false")
		}
	default:
		// The name is not shown: "secret:abc", without its space, is a field of that name.
		err = at(value, "unknown field (known: id, secret, read, write, warm, set_scope, each followed by a colon and a space)")
	}
	return err
}

// notAPrefix matches patterns, URIs and lists without brackets, which would silently grant nothing.
var notAPrefix = regexp.MustCompile(`\*|, |^[^/]*[:, ]`)

// parsePrefixes reads a list of prefixes, or a single one.
func parsePrefixes(list *yaml.Node) ([]lake.Path, error) {
	items := list.Content
	if list.Kind != yaml.SequenceNode && !isNull(list) {
		items = []*yaml.Node{list}
	}
	var prefixes []lake.Path
	for _, item := range items {
		s, err := text(item)
		if err != nil {
			return nil, err
		}
		if s == "*" || s == "/" || s == "/*" {
			prefixes = append(prefixes, "")
			continue
		}
		prefix, err := lake.ParsePath(strings.TrimSuffix(s, "/*"))
		if err != nil || notAPrefix.MatchString(string(prefix)) {
			return nil, at(item, `a prefix is a mount and whole folder names, such as lake/sales, or "*" for everything; not a URI or a pattern, and several go in [brackets]`)
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}

// eachField visits a mapping's fields, with names in lower snake case.
func eachField(mapping *yaml.Node, visit func(field string, value *yaml.Node) error) error {
	if mapping = resolve(mapping); mapping.Kind != yaml.MappingNode && !isNull(mapping) {
		return at(mapping, "expected fields, as in keys: [{id: ID, secret: SECRET, read: [PREFIX]}]")
	}
	seen := map[string]bool{}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		field := strings.ReplaceAll(strings.ToLower(mapping.Content[i].Value), "-", "_")
		if seen[field] {
			return at(mapping.Content[i], "this field is given twice; does the next key lack its dash?")
		}
		seen[field] = true
		if err := visit(field, resolve(mapping.Content[i+1])); err != nil {
			return err
		}
	}
	return nil
}

// text returns a scalar as it was typed, so that the secret 0012 stays "0012".
func text(n *yaml.Node) (string, error) {
	switch n = resolve(n); {
	case n.Kind != yaml.ScalarNode:
		return "", at(n, "expected one piece of text; put quotes around it")
	case isNull(n):
		return "", nil
	default:
		return strings.TrimSpace(n.Value), nil
	}
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

func at(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%d: %s", n.Line, fmt.Sprintf(format, args...))
}
