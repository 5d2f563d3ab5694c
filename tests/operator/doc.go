// Package operator tests what an operator meets: the admin page in a browser,
// a cardinality explosion, the demo, and the commands of the manual.
package operator
