package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

func (b *builder) readPolicy(top map[string]*yaml.Node) (err error) {
	defaults := &b.policy.defaults.settings
	if n := top["default"]; n != nil {
		if defaults[fieldAdmit], err = readSetting(n, "default", parseAdmission); err != nil {
			return err
		}
	}
	if n := top["ttl"]; n != nil {
		if defaults[fieldTTL], err = b.readField(n, fieldTTL); err != nil {
			return err
		}
	}
	if n := top["pin_share"]; n != nil {
		share, err := readSetting(n, "pin_share", parsePinShare)
		if err != nil {
			return err
		}
		b.policy.pinPercent = share.value
	}
	return b.eachItem(top["rules"], "rules", b.readRule)
}

func (b *builder) readRule(n *yaml.Node) error {
	keys := []string{"scope"}
	for f := range fieldCount {
		keys = append(keys, f.String())
	}
	keys = append(keys, keyKeepWarm, keyLocation, keyWarmRate)
	values, err := readMapping(n, append(keys, "scopes")...)
	if err != nil {
		return err
	}
	targets, listed, err := b.readTargets(n, values)
	if err != nil {
		return err
	}
	if len(values) == 1 {
		return errorAt(n.Line, `the rule for %q sets nothing: add "admit: true" or another of %s`, targets[0].text, strings.Join(keys[2:], ", "))
	}
	r := rule{line: n.Line}
	for f := range fieldCount {
		if value := values[f.String()]; value != nil {
			if r.settings[f], err = b.readField(value, f); err != nil {
				return err
			}
		}
	}
	if r.settings[fieldClusterQuota].limits() && (listed || !targets[0].main.wild()) {
		r.group = groupOf(targets)
	}
	if err := b.readKeepWarm(&r, targets, n, values); err != nil {
		return err
	}
	for _, t := range targets {
		if err := b.add(r, t); err != nil {
			return err
		}
	}
	return nil
}

// readTargets reads a rule's scope, or its list of them.
func (b *builder) readTargets(rule *yaml.Node, values map[string]*yaml.Node) (targets []target, listed bool, err error) {
	n := cmp.Or(values["scope"], values["scopes"])
	switch {
	case n == nil:
		return nil, false, errorAt(rule.Line, `"scope" is missing`)
	case values["scope"] != nil && values["scopes"] != nil:
		return nil, false, errorAt(n.Line, `a rule has "scope" or "scopes", not both`)
	}
	read := func(n *yaml.Node) error {
		text, err := scalar(n, "scope")
		if err != nil {
			return err
		}
		main, err := parsePattern(text)
		if err != nil {
			return errorAt(n.Line, "%v", err)
		}
		if strings.Contains(strings.Join(main.withoutPartition(), "/"), ",") {
			b.warn(n, "scope", "a comma doesn't separate scopes: write a list, as in [lake/a, lake/b]")
		}
		targets = append(targets, target{text, n.Line, main})
		return nil
	}
	if listed = n.Kind == yaml.SequenceNode && len(n.Content) > 0; listed {
		err = b.eachItem(n, "scope", read)
	} else {
		err = read(n)
	}
	return targets, listed, err
}

// groupOf names a list of scopes, whatever their order.
func groupOf(targets []target) string {
	names := make([]string, len(targets))
	for i, t := range targets {
		names[i] = t.main.String()
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

func (b *builder) readField(n *yaml.Node, f field) (setting, error) {
	b.warn(n, f.String(), f.doubt(strings.TrimSpace(n.Value)))
	return readSetting(n, f.String(), f.parse)
}

// warn notes a doubt about a value, if there is one.
func (b *builder) warn(n *yaml.Node, key, doubt string) {
	const maxWarnings = 100
	if p := b.policy; doubt != "" && len(p.warnings) < maxWarnings {
		p.warnings = append(p.warnings, fmt.Sprintf("%s:%d: %s: %s", p.name, n.Line, key, doubt))
	}
}
