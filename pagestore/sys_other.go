//go:build !linux

package pagestore

import (
	"errors"

	"golang.org/x/sys/unix"
)

const noAccessTime, directIO = 0, 0

func mediumOf(*unix.Statfs_t) medium { return local }

func (*folder) openFromMemory(string, medium) (int, error) { return -1, errWouldWait }

func readFromMemory(int, []byte, int64, medium) error { return errWouldWait }

func (*folder) openBeneath(string) (directory, error) { return -1, errors.ErrUnsupported }

func preallocate(int, int64, int64) {}

func mapHugePages(int) ([]byte, error) { return nil, errors.ErrUnsupported }
