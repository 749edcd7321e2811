/* The guest program, as constant data in the library. */

        .section .rodata
        .global hutch_guest_begin, hutch_guest_end
        .hidden hutch_guest_begin, hutch_guest_end
        .balign 64
hutch_guest_begin:
        .incbin "hutch-guest"
hutch_guest_end:

        .section .note.GNU-stack, "", %progbits
