// What gcc builds inside the sandbox.
#include <math.h>
#include <stdbool.h>
#include <stdio.h>

static bool is_prime(int number) {
    for (int divisor = 2; divisor <= sqrt(number); divisor++) {
        if (number % divisor == 0) {
            return false;
        }
    }
    return true;
}

int main(void) {
    int count = 0;
    for (int number = 2; number < 10000; number++) {
        count += is_prime(number);
    }
    printf("%d primes\n", count);
    return 0;
}
