// The grammar of generated tiny programs.
#include "tests/compiler/generator.h"

const char *generate_tiny_program(unsigned seed) {
  const grammar_rule rules[] = {
      {"prologue", .productions = ONE_OF("function f0(n, a, b) { return a; }\n")},
      {"function",
       .productions = ONE_OF("function f$current(n, a, b) { let c = $digit;\n"
                             "$statement\n$statement\n$statement\nreturn $number; }\n")},
      {"main", .productions = ONE_OF("let n = 0;\n"
                                     "while n < 120 {\n"
                                     "  print f4(n, n % 7, $digit); print f3(n, $digit, n);\n"
                                     "  n = n + 1;\n"
                                     "}\n"
                                     "print f4(n, \"text\", 0);")},
      {"variable", .productions = ONE_OF("a", "b", "c")},
      {"number", ONE_OF("$variable", "$variable", "$digit", "n"),
       ONE_OF("($number + $number)", "($number - $number)", "($number * $digit)",
              "($number / $digit)", "($number % $digit)", "-$number", "($condition)",
              "f$callee(n, $number, $number)")},
      {"condition", ONE_OF("n > 2$digit", "n % $digit == 0", "$variable < $digit"),
       ONE_OF("$number <= $number", "$number != $number")},
      {"statement", ONE_OF("$variable = $number % 1000;", "print \"x\" + $variable;"),
       ONE_OF("$variable = $number % 1000;", "if $condition { $statement } else { $statement }",
              "if $condition { $statement $statement }", "if $condition { return $number; }",
              "if 1 { let i = 0; while i < $digit { i = i + 1; $statement } }")},
      {},
  };
  return generate_program(rules, seed);
}
