package main

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
)

// A key names a page of a lake: a table, one of its daily partitions, and a page of that.
type key struct{ table, partition, page int }

// readKeys makes a trace that reads each key's page whole.
func readKeys(keys []key) *trace {
	t := &trace{accesses: make([]access, len(keys))}
	ids, scopes := make(map[key]int), make(map[key]lake.Scope)
	for i, k := range keys {
		id, ok := ids[k]
		if !ok {
			folder := key{k.table, k.partition, 0}
			if scopes[folder] == "" {
				day := time.Date(2020, time.January, 1+k.partition, 0, 0, 0, 0, time.UTC)
				scopes[folder] = lake.Scope(fmt.Sprintf("lake/s/t%d/dt=%s", k.table, day.Format(time.DateOnly)))
			}
			id, ids[k] = len(t.pages), len(t.pages)
			t.pages = append(t.pages, page{scope: scopes[folder], file: uint64(id), bytes: pageBytes})
		}
		t.accesses[i] = access{page: id, length: pageBytes, at: time.Duration(i) * time.Millisecond}
	}
	return t
}

// isLakeTrace reports whether the file's keys are table<<25 | partition<<10 | page.
func isLakeTrace(path string) bool { return strings.HasPrefix(filepath.Base(path), "lake") }

// loadTrace reads up to limit keys from a file, or all of them if that is 0.
func loadTrace(path string, limit uint) (*trace, error) {
	numbers, err := loadNumbers(path)
	if err == nil && len(numbers) == 0 {
		err = errors.New("it has no keys")
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if limit > 0 {
		numbers = numbers[:min(uint(len(numbers)), limit)]
	}
	keys, inLake := make([]key, len(numbers)), isLakeTrace(path)
	for i, n := range numbers {
		if keys[i].page = n; inLake {
			keys[i] = key{n >> 25, n >> 10 & 0x7fff, n & 0x3ff}
		}
	}
	return readKeys(keys), nil
}

func loadNumbers(path string) ([]int, error) {
	if strings.HasSuffix(path, ".xz") {
		xz := exec.Command("xz", "--decompress", "--stdout", "--", path)
		xz.Stderr = os.Stderr
		data, err := xz.Output()
		if err != nil {
			return nil, err
		}
		return parseBinary(data)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	switch filepath.Ext(path) {
	case ".gz":
		unzipped, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		if data, err = io.ReadAll(unzipped); err != nil {
			return nil, err
		}
		return parseLines(data)
	case ".txt":
		return parseLines(data)
	}
	return parseBinary(data)
}

func parseBinary(data []byte) ([]int, error) {
	if len(data)%4 != 0 {
		return nil, fmt.Errorf("%d bytes are not a run of 32-bit keys", len(data))
	}
	numbers := make([]int, len(data)/4)
	for i := range numbers {
		numbers[i] = int(binary.BigEndian.Uint32(data[4*i:]))
	}
	return numbers, nil
}

func parseLines(data []byte) (numbers []int, err error) {
	lines := 0
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		lines++
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		n, err := strconv.Atoi(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %.40q is not a decimal key", lines, line)
		}
		numbers = append(numbers, n)
	}
	return numbers, nil
}
