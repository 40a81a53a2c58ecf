package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

const hotTable = 9

// A pattern is one way in which a lake is read.
type pattern struct {
	name string
	keys []key
}

// A file is the keys of its pages.
type file []key

// A lakeMaker makes patterns for a cache of so many pages.
type lakeMaker struct {
	*rand.Rand
	pages, filePages int
}

// patterns returns the lake patterns for a cache of so many pages. A number in a name is the size of
// what is read over the size of the cache. The seed shuffles, and picks the size of a file.
func patterns(pages int, seed uint64) []pattern {
	m := lakeMaker{Rand: rand.New(rand.NewPCG(seed, 0)), pages: pages}
	m.filePages = min(4<<m.IntN(4), max(pages/16, 1))
	var all []pattern
	add := func(files []file, format string, args ...any) {
		p := pattern{name: fmt.Sprintf(format, args...)}
		for _, f := range files {
			p.keys = append(p.keys, f...)
		}
		all = append(all, p)
	}
	for _, size := range []float64{1.25, 2, 4} {
		add(slices.Repeat(m.table(1, size), 8), "scan %g", size)
		add(m.shuffled(m.table(1, size), 8), "scan %g, shuffled", size)
		add(m.besideHotSet(slices.Repeat(m.table(1, size), 12)), "scan %g, hot set", size)
	}
	for _, size := range []float64{0.9, 1.3, 2} {
		add(m.window(func(day int) []file { return m.partition(1, day, 0, size/5) }), "window %g", size)
	}
	add(m.window(func(day int) []file { return m.partition(1, 0, day, 1.3/5) }), "window 1.3, one folder")
	add(m.batches(2, 0.6), "batches read twice")
	add(m.besideHotSet(m.batches(3, 0.25)), "batches read three times, hot set")
	add(m.shifting(0.8), "shifting 0.8")
	add(m.shifting(1.6), "shifting 1.6")
	add(m.recent(), "recent partitions")
	return all
}

// partition returns a batch of files that together are a share of the cache. Batches of one partition
// have different pages.
func (m lakeMaker) partition(table, partition, batch int, share float64) []file {
	files := make([]file, max(int(share*float64(m.pages))/m.filePages, 1))
	for i := range files {
		for page := range m.filePages {
			files[i] = append(files[i], key{table, partition, (batch*len(files)+i)*m.filePages + page})
		}
	}
	return files
}

// table returns the files of a table of eight partitions.
func (m lakeMaker) table(table int, share float64) []file {
	files := m.partition(table, 0, 0, share)
	for i, f := range files {
		for j := range f {
			f[j].partition = i * 8 / len(files)
		}
	}
	return files
}

// shuffled repeats a scan, with its files in a new order each time.
func (m lakeMaker) shuffled(files []file, times int) (all []file) {
	for range times {
		m.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
		all = append(all, files...)
	}
	return all
}

// besideHotSet follows each file with one of a skewed set that is 40% of the cache.
func (m lakeMaker) besideHotSet(files []file) (all []file) {
	hot := m.table(hotTable, 0.4)
	for _, f := range files {
		all = append(all, f, hot[m.skewed(len(hot))])
	}
	return all
}

// window reads the last five days four times a day.
func (m lakeMaker) window(day func(int) []file) (all []file) {
	for today := range 12 {
		var days []file
		for i := range 5 {
			days = append(days, day(today+i)...)
		}
		all = append(all, slices.Repeat(days, 4)...)
	}
	return all
}

// batches reads each new batch a few times, and then never again.
func (m lakeMaker) batches(times int, share float64) (all []file) {
	for day := range int(12 / share) {
		all = append(all, slices.Repeat(m.partition(1, day, 0, share), times)...)
	}
	return all
}

// shifting scans one table six times, then another, and so on.
func (m lakeMaker) shifting(share float64) (all []file) {
	for table := range 4 {
		all = append(all, slices.Repeat(m.table(1+table, share), 6)...)
	}
	return all
}

// recent has queries on half the files of a partition, mostly of the first tables' last few days.
func (m lakeMaker) recent() (all []file) {
	const tables, history, days, queriesPerDay = 4, 40, 15, 100
	for query := range days * queriesPerDay {
		age := min(m.skewed(history), m.skewed(history))
		for _, f := range m.partition(1+m.skewed(tables), history+query/queriesPerDay-age, 0, 0.1) {
			if m.IntN(2) == 0 {
				all = append(all, f)
			}
		}
	}
	return all
}

// skewed picks i from [0, n) with odds of about 1/(i+1), as in Zipf's law.
func (m lakeMaker) skewed(n int) int { return int(math.Pow(float64(n+1), m.Float64())) - 1 }
