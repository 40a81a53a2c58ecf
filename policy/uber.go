package policy

import (
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// readUberFilter turns the "databases" of Uber's filter file into rules. Its database is our schema,
// in any mount, and whatever it doesn't list is skipped.
func (b *builder) readUberFilter(databases *yaml.Node) error {
	b.policy.defaults.settings[fieldAdmit] = setting{admitNever, databases.Line}
	return b.eachItem(databases, "databases", func(database *yaml.Node) error {
		values, schema, err := readUberItem(database, "tables")
		if err != nil {
			return err
		}
		tables := values["tables"]
		if isNull(tables) || tables.Kind == yaml.SequenceNode && len(tables.Content) == 0 {
			return b.addUberRule(database.Line, schema, nil)
		}
		return b.eachItem(tables, "tables", func(table *yaml.Node) error {
			values, name, err := readUberItem(table, "maxCachedPartitions")
			if err != nil {
				return err
			}
			return b.addUberRule(table.Line, schema+"/"+name, values["maxCachedPartitions"])
		})
	})
}

// readUberItem reads a database or a table: a name and one optional key.
func readUberItem(n *yaml.Node, optional string) (values map[string]*yaml.Node, name string, err error) {
	if values, err = readMapping(n, "name", optional); err != nil {
		return nil, "", err
	}
	name, err = readText(n, values, "name")
	if err == nil && (name == "" || strings.Contains(name, "/")) {
		err = errorAt(values["name"].Line, "%.80q is not the name of a database or table", name)
	}
	return values, name, err
}

func (b *builder) addUberRule(line int, scope string, days *yaml.Node) error {
	r := rule{line: line}
	main, err := parsePattern("*/" + scope)
	if err != nil {
		return errorAt(line, "%v", err)
	}
	r.settings[fieldAdmit] = setting{admitAlways, line}
	if !isNull(days) {
		if r.settings[fieldMaxAge], err = readSetting(days, "maxCachedPartitions", parseDays); err != nil {
			return err
		}
	}
	return b.add(r, target{main.String(), line, main})
}

func parseDays(text string) (int64, error) {
	if _, err := strconv.ParseUint(text, 10, 64); err != nil {
		return 0, fmt.Errorf("%.80q is not a whole number of days, zero or more", text)
	}
	return fieldMaxAge.parse(text + "d")
}
