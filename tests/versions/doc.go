// Package versions tests promtsd on real clusters of each HBase release that it supports.
package versions
